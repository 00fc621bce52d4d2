model: ledger.c
data: ledger.csv
parameters: {flow: 10}
time: {start: 0, step: 1}
