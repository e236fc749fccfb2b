ref:
  as: operator-e2e-run
  from: operator-e2e
  commands: operator-e2e-run-commands.sh
  timeout: 4h
  grace_period: 1m
  resources:
    requests: {cpu: 100m, memory: 200Mi}
  documentation: Runs the operator lifecycle cases. Put it under `test`.
