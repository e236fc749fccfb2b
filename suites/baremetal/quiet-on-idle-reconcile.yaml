id: baremetal-quiet-on-idle-reconcile
title: The baremetal operator does not report Progressing for a reconcile that changes nothing
description: The API asks this of every operator. An annotation causes a reconcile, not a new generation.
bugs: [https://github.com/openshift/api/blob/master/config/v1/types_cluster_operator.go]
tags: [baremetal, contract]
requires:
  exists: provisioning/provisioning-configuration
disturbs: [baremetal]
steps:
  - step: Annotate the Provisioning CR
    patch:
      object: provisioning/provisioning-configuration
      merge: {metadata: {annotations: {operator-e2e/nudge: "1"}}}
    expect:
      - object: co/baremetal
        stays: {Progressing: {status: False, transitioned: false}}
        for: 30s
