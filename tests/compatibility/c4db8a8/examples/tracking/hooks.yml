algorithm: ippo
env: simple_spread
epochs: 20
ray: {address: inline}
loggers:
  - tensorboard
  - {name: examples.tracking.hooks:Spreadsheet, params: {columns: [env_steps, team/best/reward]}}
callbacks: {name: examples.tracking.hooks:StopWhenDiskIsLow, params: {gigabytes: 0.5}}
early_stopping: {metric: team/best/reward, patience: 5}
