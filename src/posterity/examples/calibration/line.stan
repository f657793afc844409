// A calibration line: an instrument's response to standards of known concentration.
data {
  int<lower=1> N;
  vector[N] concentration;
  vector[N] response;
}
parameters {
  real intercept;
  real slope;
  real<lower=0> noise;
}
model {
  intercept ~ normal(0, 1);
  slope ~ normal(0, 5);
  noise ~ normal(0, 0.5);
  response ~ normal(intercept + slope * concentration, noise);
}
