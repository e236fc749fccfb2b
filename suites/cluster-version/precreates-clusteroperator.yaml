id: version-operator-precreates-clusteroperator
title: The version operator creates a missing ClusterOperator, with relatedObjects
description: >-
  OCPBUGS-1636. Without its Provisioning CR the baremetal operator leaves its ClusterOperator alone, so only
  the version operator can bring it back. ClusterVersion may be Failing for some minutes afterwards.
bugs: [https://github.com/openshift/cluster-version-operator/pull/840]
tags: [cluster-version, baremetal]
requires:
  # From 4.14 to 4.17 the baremetal operator brings the object back itself, even without its CR.
  version: ">=4.12, !=4.14, !=4.15, !=4.16, !=4.17"
  exists: provisioning/provisioning-configuration
  state:
    - object: co/baremetal
      is: {Disabled: False}
disturbs: [baremetal]
steps:
  - step: Delete the Provisioning CR
    delete: provisioning/provisioning-configuration
    expect:
      - object: provisioning/provisioning-configuration
        becomes: absent
        within: 5m
        for: 10s
  - step: Delete the ClusterOperator
    delete: co/baremetal
    expect:
      - object: co/baremetal
        becomes: {Available: absent, .status.relatedObjects: {at-least: 1}}
        within: 6m
recovered:
  - object: deployment/metal3 -n openshift-machine-api
    is: {.status.readyReplicas: {at-least: 1}}
