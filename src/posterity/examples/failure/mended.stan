// The same readings, with what is known about the background and the signal.
data {
  int<lower=1> N;
  vector[N] reading;
}
parameters {
  real background;
  real signal;
}
model {
  background ~ normal(1, 0.2);
  signal ~ normal(0, 10);
  reading ~ normal(background + signal, 1);
}
