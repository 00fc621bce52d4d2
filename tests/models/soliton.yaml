model: soliton.c
grid:
  x: {range: [-12, 14], cells: 100, boundary: periodic}
time: {end: 2, step: 0.05}
