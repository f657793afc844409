// The same model, with priors that say how steep a curve is believable.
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
  intercept ~ normal(0, 3);
  slope ~ normal(0, 2);
  leak ~ bernoulli_logit(intercept + slope * (pressure - 5));
}
