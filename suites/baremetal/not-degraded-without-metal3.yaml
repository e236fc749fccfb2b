id: baremetal-not-degraded-without-metal3
title: The baremetal operator is not degraded while metal3 is missing or starting
description: >-
  The report also expects Available=False while metal3 starts. The recordings show Available=True with
  the reason SyncingResources, so that is not asked for.
bugs: [https://github.com/openshift/cluster-baremetal-operator/pull/482]
tags: [baremetal]
requires:
  version: ">=4.19"
  exists: provisioning/provisioning-configuration
  state:
    - object: co/baremetal
      is: {Disabled: False}
disturbs: [baremetal]
throughout:
  - object: co/baremetal
    never: {Degraded: True}
steps:
  - step: Delete the Provisioning CR
    delete: provisioning/provisioning-configuration
    expect:
      - object: provisioning/provisioning-configuration
        becomes: absent
        within: 5m
  - step: Put it back
    restore: all
    expect:
      - object: co/baremetal
        sequence:
          - {Progressing: {status: True, reason: SyncingResources}}
          - {Progressing: {status: False, reason: DeployComplete}}
        within: 15m
recovered:
  - object: deployment/metal3 -n openshift-machine-api
    is: {.status.readyReplicas: {at-least: 1}}
