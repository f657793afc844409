// The chance of heads, with a flat Beta prior.
data {
  int<lower=0> N;
  array[N] int<lower=0, upper=1> toss;
}
parameters {
  real<lower=0, upper=1> theta;
}
model {
  theta ~ beta(1, 1);
  toss ~ bernoulli(theta);
}
