"""How the fuzzers of the languages change a text."""

import random
import re

import atheris


def token_mutator(words, endings, wrappings):
    """Mostly changes whole tokens, since few changes of bytes get past a parser."""

    def mutate(content, max_size, seed):
        choose = random.Random(seed).choice
        if seed % 4 == 0 or not content:
            return atheris.Mutate(content, max_size)
        tokens = re.findall(r"\w+\s*|\W\s*", content.decode(errors="replace"))
        position = choose(range(len(tokens)))
        old = tokens[position]
        kin = [token for token in tokens if token[0].isalnum() == old[0].isalnum()]
        changes = choose(kin), choose(words) + " ", old.strip() + choose(endings), choose(wrappings).format(old), ""
        tokens[position] = choose(changes)
        return "".join(tokens).encode()[:max_size]

    return mutate
