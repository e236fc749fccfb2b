id: stored
title: A deleted Provisioning CR is waited for
requires: {version: ">=4.10", exists: provisioning}
disturbs: [baremetal]
throughout: [{object: co/baremetal, never: {Degraded: True}}]
steps:
  - delete: provisioning/provisioning-configuration
    expect:
      - object: deployment/metal3 -n openshift-machine-api
        becomes: {.status.readyReplicas: 0}
        within: 2m
