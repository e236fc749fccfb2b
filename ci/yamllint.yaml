extends: default
rules:
  document-start: disable
  line-length: {max: 120}
  # True and False are the statuses of conditions, and `on` is a key.
  truthy: {allowed-values: ["true", "false", "True", "False"], check-keys: false}
