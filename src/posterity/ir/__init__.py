"""The two intermediate forms: programs (`nodes`) and the scalar loops that they lower to (`kernel`)."""
