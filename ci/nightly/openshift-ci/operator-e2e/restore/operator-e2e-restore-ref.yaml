ref:
  as: operator-e2e-restore
  from: operator-e2e
  commands: operator-e2e-restore-commands.sh
  timeout: 45m
  grace_period: 1m
  resources:
    requests: {cpu: 100m, memory: 200Mi}
  documentation: Undoes what a killed run left. Put it first under `post`, which always runs.
