id: machine-config-without-image-registry
polarion: OCP-68695
title: machine-config is not degraded on a cluster without the image registry
bugs:
  - https://github.com/openshift/machine-config-operator/blob/7ff337a4ffac8e7562692181178ede61e4b2eec5/test/extended-priv/mco.go
tags: [machine-config]
requires:
  capabilities: ["!ImageRegistry"]
  exists: co/machine-config
steps:
  - step: Watch the operator
    expect:
      - object: co/machine-config
        stays: {Degraded: False}
        for: 1m
