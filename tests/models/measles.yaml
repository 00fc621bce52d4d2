model: measles.c
data: measles_london.csv
# As published: the cohort's entry, within dt / 2 of a date, needs steps of one length.
inputs: {file: measles_london_covariates.csv, cut_steps: false}
parameters: {R0: 56.8, mu: 0.02, sigma: 28.9, gamma: 30.4, alpha: 0.976, iota: 2.9, rho: 0.488, sse: 0.0878,
  psi: 0.116, coh: 0.557, amp: 0.554, s0: 0.0297, e0: 5.17e-5, i0: 5.14e-5, r0: 0.97}
time: {start: 1949.9945242984, step: 1/365.25}
