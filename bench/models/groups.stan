// The model of groups.c. The data choose the parameterisation, so that one build serves both.
data {
  int<lower=1> groups;
  vector[groups] y;
  int<lower=0, upper=1> centred;
}
parameters {
  real mu;
  real<lower=0> tau;
  vector[groups] effect;
}
model {
  mu ~ normal(0, 2);
  tau ~ normal(0, 2);
  if (centred) {
    effect ~ normal(mu, tau);
    y ~ normal(effect, 0.25);
  } else {
    effect ~ std_normal();
    y ~ normal(fma(tau, effect, mu), 0.25);
  }
}
