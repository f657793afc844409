// The chance that a seal leaks at each pressure. Neither coefficient has a prior.
data {
  int<lower=1> N;
  vector[N] pressure;
  array[N] int<lower=0, upper=1> leak;
}
parameters {
  real intercept;
  real slope;
}
model {
  leak ~ bernoulli_logit(intercept + slope * (pressure - 5));
}
