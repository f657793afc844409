"""Seeded Stan programs that mix loops, branches, early exits, overwriting, ragged arrays and recursion.

Values are kept moderate and indices in range, so that every program has a finite, well-conditioned log density.
"""

import random
from contextlib import ExitStack, contextmanager

import numpy as np

FUNCTIONS = """
functions {
  real early(real x, int n) {
    for (i in 1:n) {
      if (x * i > 1) return sin(x) * i;
      if (i == 3) break;
    }
    return x * x;
  }
  vector either(vector v, real x) {
    if (x > 0) return v * tanh(x);
    return reverse(v) + x;
  }
  vector some(vector v, int n) {
    if (n > 1) return v[1:n];
    return v * 0.5;
  }
  real descend(real x, int n) {
    if (n <= 0) return x;
    return sin(descend(x * 0.7, n - 1)) + 0.3 * descend(x, n - 2);
  }
  vector smooth(vector v, int n) {
    if (n <= 0) return v;
    return smooth(tanh(cumulative_sum(v)), n - 1);
  }
  void pull_lp(real x, int n) {
    x ~ normal(n, 2);
    if (n > 1) pull_lp(sin(x), n - 1);
  }
}
data {
  int N; int K;
  vector[N] x; vector[N] y; vector[K] w; matrix[N, K] X;
  array[N] int g; array[N] int z; array[K] int pick; array[N] int h; array[N, K] int Z;
}
parameters { real a; real b; vector[K] u; vector[N] t; matrix[K, K] M; }
"""


def random_data(seed, lengths=(7, 8, 19, 50, 67)):
    generator = np.random.default_rng(seed)
    n, k = generator.choice(lengths), generator.choice([1, 2, 3, 5, 7])
    data = {
        "N": n,
        "K": k,
        "x": generator.normal(size=n),
        "y": generator.integers(0, 3, n) / 2,
        "w": generator.normal(size=k),
        "X": generator.normal(size=(n, k)),
        "g": generator.integers(1, k + 1, n),
        "z": generator.integers(0, 2, n),
        "pick": generator.permutation(k) + 1,
        # Some of these groups are empty.
        "h": generator.integers(1, max(n // generator.choice([2, 6]), 2), n),
        "Z": generator.integers(0, 2, (n, k)),
    }
    if seed % 3 == 2:  # The two groupings cross, with a few cells missing.
        cells = generator.permutation(n + n // 10)[:n] if k > 1 else np.arange(n) % (n - 1)
        data |= {"g": cells % k + 1, "h": cells // k + 1}
    return data


class Writer:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.lines = []
        self.names = 0
        self.reals, self.counters = ["a", "b"], {"N": [], "K": []}
        self.vectors = {"N": ["x", "y"] + ["t"] * self.random.randint(0, 1), "K": ["w", "u", "u"]}
        self.matrices = ["M"]
        self.depth = self.loops = 0

    def choose(self, *options):
        option = self.random.choice(options)
        return option() if callable(option) else option

    def fresh(self, prefix):
        self.names += 1
        return f"{prefix}{self.names}_"

    def size(self):
        return self.choose("N", "K")

    def index(self, size):
        options = ["1", size, *self.counters[size] * 6]
        options += [f"{size} + 1 - {i}" for i in self.counters[size]]
        options += [f"{i} > 1 ? {i} - 1 : 1" for i in self.counters[size]]
        if size == "K":
            options += [f"g[{i}]" for i in self.counters["N"] * 3] + [f"pick[{i}]" for i in self.counters["K"]]
        return self.choose(*options)

    def element(self):
        size = self.size()
        return f"{self.choose(*self.vectors[size])}[{self.index(size)}]"

    def condition(self, depth=1):
        simple = [
            lambda: f"{self.real(1)} > 0.137",
            lambda: f"z[{self.index('N')}] == 1",
            lambda: f"({self.index(self.size())}) % 2 == 0",
        ]
        both = [lambda: f"({self.condition(0)}) {self.choose('&&', '||')} !({self.condition(0)})"]
        return self.choose(*simple, *both * depth)

    def real(self, depth=2):
        if depth <= 0:
            return self.choose(
                lambda: self.choose(*self.reals),
                self.element,
                self.element,
                lambda: f"X[{self.index('N')}, {self.index('K')}]",
                lambda: f"{self.choose(*self.matrices)}[{self.index('K')}, {self.index('K')}]",
            )

        def inner():
            return self.real(depth - self.choose(1, 1, 2))

        return self.choose(
            *[lambda: f"({inner()} {self.choose('+', '-', '*')} {inner()})"] * 8,
            lambda: f"{self.choose('sin', 'tanh', 'inv_logit', 'square', '-')}({inner()})",
            lambda: f"{self.choose('log', 'sqrt')}(1 + square({inner()}))",
            lambda: f"exp(tanh({inner()}))",
            lambda: f"pow(1 + inv_logit({inner()}), tanh({inner()}))",
            lambda: f"({inner()} / (2 + sin({inner()})))",
            lambda: f"({self.condition(0)} ? {inner()} : {inner()})",
            lambda: f"{self.choose('sum', 'log_sum_exp', 'max')}({self.vector('K', depth - 1)})",
            lambda: f"(X[{self.index('N')}] * {self.vector('K', depth - 1)})",
            lambda: f"sum({self.vector('K', 0)}[{self.choose('1', '2')}:({self.index('K')})])",
            lambda: self.choose(
                lambda: f"early({inner()}, {self.index('K')})",
                lambda: f"descend({inner()}, ({self.index('K')}) % 4)",
                lambda: f"sum(some({self.vector('K', 0)}, {self.index('K')}))",
                lambda: f"0.1 * normal_lpdf({self.vector('K', 0)} | {inner()}, 2)",
            ),
        )

    def vector(self, size, depth=2):
        if depth <= 0:
            return self.choose(*self.vectors[size])

        def inner(of=size):
            return self.vector(of, depth - self.choose(1, 2))

        long = [lambda: f"(X * {inner('K')})", lambda: f"({inner('K')})[g]", lambda: f"X[:, {self.index('K')}]"]
        short = [
            lambda: f"({self.choose(*self.matrices)} * {inner()})",
            lambda: f"({inner()})[pick]",
            lambda: f"(X' * {inner('N')} / N)",
            lambda: f"{self.choose('softmax', 'cumulative_sum')}({inner()})",
            lambda: f"either({inner()}, {self.real(0)})",
            lambda: f"smooth({inner()}, 2)",
            lambda: f"({self.condition(0)} ? {inner()} : {inner()})",
        ]
        return self.choose(
            *[lambda: f"({inner()} {self.choose('+', '-', '.*')} {inner()})"] * 3,
            *[lambda: f"({self.real(depth - 1)} {self.choose('+', '*')} {inner()})"] * 3,
            lambda: f"{self.choose('tanh', 'inv_logit', 'reverse')}({inner()})",
            *(long if size == "N" else short),
        )

    @contextmanager
    def block(self, head):
        saved = list(self.reals), list(self.matrices), {size: list(names) for size, names in self.vectors.items()}
        self.lines.append(head + " {")
        self.depth += 1
        yield
        self.depth -= 1
        self.lines.append("}")
        self.reals, self.matrices, self.vectors = saved

    def body(self):
        for _ in range(self.random.randint(1, 4)):
            self.statement()

    def declare(self):
        name, size = self.fresh("v"), self.size() if self.loops == 0 else "K"
        kind = self.choose("real", "real", "vector", "filled", "matrix")
        if kind == "real":
            self.lines.append(f"real {name} = {self.real()};")
            self.reals.append(name)
        elif kind == "matrix":
            self.lines.append(f"matrix[K, K] {name} = {self.choose(*self.matrices)}' * tanh({self.real(1)});")
            self.matrices.append(name)
        else:
            if kind == "vector":
                self.lines.append(f"vector[{size}] {name} = {self.vector(size)};")
            else:
                self.lines.append(f"vector[{size}] {name};")
                with self.counting(size) as counter:
                    self.lines.append(f"{name}[{counter}] = {self.real()};")
            self.vectors[size] += [name] * 2

    def assign(self):
        size, sign = self.size() if self.loops == 0 else "K", self.choose("=", "+=", "-=")
        places = [name for name in self.reals if name.endswith("_")]
        places += [f"{name}[{self.index(n)}]" for n in "NK" for name in self.vectors[n] if name.endswith("_")]
        places += [f"{name}[{self.index('K')}, {self.index('K')}]" for name in self.matrices[1:]]
        whole = [name + self.choose("", "", "[pick]" * (size == "K")) for name in self.vectors[size] if "_" in name]
        if whole and self.choose(True, False, False):
            self.lines.append(f"{self.choose(*whole)} {sign} 0.3 * tanh({self.vector(size)});")
        elif places:
            self.lines.append(f"{self.choose(*places)} {sign} 0.3 * sin({self.real()});")
        else:
            self.declare()

    def term(self):
        size = self.size() if self.loops == 0 else "K"
        self.lines.append(
            self.choose(
                lambda: f"target += {self.real()};",
                lambda: f"target += 0.5 * sum({self.vector(size, 1)}) - {self.real(1)};",
                lambda: f"{self.element()} ~ normal({self.real()}, 1 + square({self.real(0)}));",
                lambda: f"{self.vector(size, 0)} ~ normal({self.vector(size)}, 1 + square({self.real(0)}));",
                lambda: f"z[{self.index('N')}] ~ bernoulli_logit(3 * tanh({self.real()}));",
                lambda: self.choose(f"pull_lp({self.real(0)}, 2);", "target += 1e-6 * target();"),
            )
        )

    @contextmanager
    def counting(self, size, ends=None):
        counter = self.fresh("i")
        with self.block(f"for ({counter} in {ends or '1:' + size})"):
            self.counters[size].append(counter)
            self.loops += 1
            yield counter
            self.loops -= 1
            self.counters[size].pop()

    def loop(self):
        size = "K" if self.counters["N"] else self.choose("N", "N", "K")
        with self.counting(size, self.choose(None, None, None, f"2:{size}", f"1:({self.index(size)})")):
            if self.random.random() < 0.2:
                self.lines.append(f"if ({self.condition()}) {self.choose('break', 'continue')};")
            self.body()

    def branch(self):
        for head in [f"if ({self.condition()})", "else"][: self.choose(1, 2)]:
            with self.block(head):
                self.body()

    def repeat(self):
        name = self.fresh("n")
        self.lines.append(f"int {name} = 0;")
        with self.block(f"while ({name} < 3 && ({name} == 0 || {self.condition(0)}))"):
            self.lines.append(f"{name} += 1;")
            self.body()

    def ragged(self):
        name, count = self.fresh("r"), self.index("K")
        self.lines.append(f"vector[{count}] {name} = cumulative_sum({self.vector('K', 1)}[1:({count})]);")
        self.lines.append(f"target += log_sum_exp({name} * tanh({self.real(0)}));")

    def workspace(self):
        """An array that is declared once and filled afresh in each turn of a loop."""
        name = self.fresh("s")
        self.lines.append(f"vector[K] {name} = u;")
        with self.counting("N" if self.loops == 0 else "K"):
            with self.counting("K", self.choose(None, None, None, "2:K")) as counter:
                self.lines.append(f"{name}[{counter}] = {self.real()};")
            self.lines.append(f"target += log_sum_exp({name});")
        self.vectors["K"] += [name] * self.choose(0, 0, 1)

    def statement(self):
        nested = [self.loop, self.loop, self.loop, self.branch, self.branch, self.repeat, self.workspace]
        flat = [self.declare, self.declare, self.assign, self.assign, self.assign, self.term, self.term, self.ragged]
        self.choose(*flat, *(nested if self.depth < 3 and self.loops < 2 else []))


class ShapedWriter(Writer):
    """Writes the shapes of loop that some rewrite looks for, and near misses of them."""

    def table(self):
        """An array of which each turn of a loop uses its own row, or now and then another."""
        name, by_row = self.fresh("p"), self.choose(True, True, False)

        def element(row, column):
            return f"{name}[{row}, {column}]" if by_row else f"{name}[{column}, {row}]"

        sizes, start = "N, K" if by_row else "K, N", self.choose(None, "0.5", "0.5", "a")
        self.lines.append(f"matrix[{sizes}] {name}{f' = rep_matrix({start}, {sizes})' if start else ''};")
        with self.counting("N") as row:
            with self.counting("K", start and self.choose(None, "2:K", f"1:g[{row}]")) as column:
                self.lines.append(
                    f"{element(row, column)} {self.choose('=', '+=' if start else '=')} a * {self.real(1)};"
                )
            other = self.choose(row, row, row, f"{row} > 1 ? {row} - 1 : 1")
            self.lines.append(f"target += sin({element(other, self.index('K'))});")
        if self.choose(True, False):
            with self.counting("N") as row, self.counting("K") as column:
                self.lines.append(f"z[{row}] ~ bernoulli_logit({element(row, column)});")

    def grid(self):
        """A nest that goes through a matrix in order, or nearly so, and adds up logs."""
        name, other = self.fresh("q"), self.choose("M", "M'")
        self.lines.append(f"matrix[K, K] {name} = sin(M + {other});")
        with self.counting("K") as row, self.counting("K", self.choose(None, None, "2:K")) as column:
            extra = self.choose("a", f"({row} * K + {column})", f"({row} + {column})", f"u[{row}]", f"u[{column}]")
            self.lines.append(f"target += sin({name}[{row}, {column}] * {extra});")
        with self.counting("K") as outer, self.counting("N") as inner:
            scale = self.choose("2", "a", f"u[{outer}]")
            self.lines.append(
                f"target += {scale} * log({self.choose(1e-40, 1, 1e40)} * (2 + sin(t[{inner}] * u[{outer}])));"
            )
        self.matrices.append(name)

    def window(self):
        """Slices that move with a counter, up or down."""
        name = self.fresh("d")
        self.lines.append(f"vector[N] {name} = sin(t);")
        with self.counting("N", "8:N") as time:
            end = self.choose(time, f"N + 8 - {time}")
            self.lines.append(f"x[{end}] ~ normal(sum({name}[({end} - {self.choose(0, 3, 7)}):({end} - 1)]), 2);")
            self.lines += [f"{name}[{end}] += a * t[{time}];"] * self.choose(0, 0, 1)
        self.vectors["N"].append(name)

    def walk(self):
        """A state that is linear in its last value or in the square of that, or nearly so."""
        name, in_place = self.fresh("h"), self.choose(True, False)
        self.lines.append(f"vector[N] {name} = {'tanh(t)' if in_place else 'rep_vector(a, N)'}; real {name}s = b;")
        with self.counting("N", "2:N") as time:
            now, last = self.choose(
                (f"{name}[{time}]", f"{name}[{time} - 1]"),
                (f"{name}[{time}]", f"{name}[{time} - 1]"),
                (f"{name}[N + 1 - {time}]", f"{name}[N + 2 - {time}]"),
                (f"{name}s", f"{name}s"),
            )
            slope = f"tanh({self.choose('a', f'x[{time}]', f't[{time}]', self.real(1))})"
            shock = self.choose(self.real(1), self.real(1), now, f"{name}[1]")
            self.lines += [f"x[{time}] ~ normal({last}, 2);"] * self.choose(0, 1)
            self.lines.append(
                self.choose(
                    f"{now} = {slope} * {last} + 0.1 * {shock};",
                    f"{now} += 0.3 * {slope} * ({last} - {shock}) - 0.2 * {last};",
                    f"{now} = b - ({shock} - -{last}) / (2 + square({slope}));",
                    f"{now} = sqrt(1 + square(tanh({shock})) + square({last}) * square({slope}));",
                    f"{now} = sqrt(2 + square({last}) * 0.5 + {self.choose('tanh', '0.1 * ')}({last}));",
                    f"{now} = {slope} * sin({last}) + 0.1 * {shock};",
                )
            )
            self.lines += [f"y[{time}] ~ normal({now}, 2);"] * self.choose(0, 1)
        self.lines.append(f"target += sum(sin({name} + t)) + sin({name}s);")

    def chain(self):
        """The forward algorithm, with a row for each time or with one row, and now and then a step that is not one."""
        name, terms, new, states = self.fresh("f"), self.fresh("c"), self.fresh("n"), self.choose(2, 2, 3, 4)
        self.lines.append(f"array[N] vector[{states}] {name}; vector[{states}] {terms}; vector[{states}] {new};")
        self.lines.append(f"{name}[1] = t[1:{states}];")
        with self.counting("N", "2:N") as time:
            now, last, end = self.choose((time, f"{time} - 1", "N"), ("1", "1", "1"))
            weight = f"sin(j * a + k * {self.real(1)}) - square(x[{time}] - k) * {self.choose(0.5, 0.5, 300)}"
            term = f"{self.choose('', '', '', '', '0.9 * ')}{name}[{last}][j] + {weight}"
            with self.block(f"for (k in 1:{states})"):
                self.lines.append(f"for (j in 1:{states}) {terms}[j] = {term};")
                self.lines.append(f"{new}[k] = log_sum_exp({terms}) + {self.choose('0', f'k * t[{time}]')};")
            self.lines.append(f"{name}[{now}] = {new};")
            self.lines += [f"target += softmax({name}[{now}])[1];"] * self.choose(0, 1)
        self.lines.append(f"target += log_sum_exp({name}[{end}]);")

    def rows(self):
        """A loop or a nest that sees its counters through data with few distinct values."""
        with ExitStack() as nest:
            row = nest.enter_context(self.counting("N"))
            data = [f"y[{row}]", f"y[{row}]", f"z[{row}]", self.choose(f"x[{row}]", "1")]
            unknowns = ["a", f"u[g[{row}]]", f"t[h[{row}]]", f"M[g[{row}], K + 1 - g[{row}]]", f"t[h[{row}] + 1]"]
            if self.choose(True, False, False):
                column = nest.enter_context(self.counting("K"))
                data += [f"Z[{row}, {column}]"] * 3
                unknowns += [f"u[{column}]", f"M[g[{row}], {column}]"]
            if self.choose(True, False, False):
                nest.enter_context(
                    self.block(f"if ({self.choose(f'z[{row}] == 1', f'h[{row}] > 2', f'g[{row}] != 2')})")
                )
            mean = f"{self.choose(*unknowns)} + {self.choose('b', *unknowns)} * {self.choose(*data)}"
            self.lines.append(
                self.choose(
                    f"{self.choose(*data)} ~ normal({mean}, 1 + square({self.choose('b', *unknowns)}));",
                    f"z[{row}] ~ bernoulli_logit({mean});",
                    f"target += sum(sin(M[g[{row}]] * {self.choose(*data)}));",
                )
            )


def _program(writer):
    left = [name for name in writer.reals + writer.vectors["K"] + writer.vectors["N"] + writer.matrices if "_" in name]
    ends = [f"target += {'' if name in writer.reals else 'sum'}(sin({name}));" for name in left[::2]]
    return "\n".join([FUNCTIONS, "model {", *writer.lines, *ends, "}"])


def random_program(seed):
    writer = Writer(seed)
    for _ in range(4):
        writer.statement()
    writer.term()
    return _program(writer)


def shaped_program(seed, shape):
    writer = ShapedWriter(seed)
    for _ in range(writer.choose(1, 2)):
        getattr(writer, shape)()
    return _program(writer)
