// The readings depend only on background + signal, and neither has a prior.
data {
  int<lower=1> N;
  vector[N] reading;
}
parameters {
  real background;
  real signal;
}
model {
  reading ~ normal(background + signal, 1);
}
