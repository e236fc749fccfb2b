id: baremetal-quiet-while-machine-config-rolls
title: The baremetal operator does not report Progressing while machine-config rolls the nodes
description: OCPBUGS-105461. openshift/origin allows the reason SyncingResources here, and no other.
bugs: [https://github.com/openshift/origin/pull/31511]
tags: [baremetal, upgrade]
requires:
  version: ">=4.21"
  exists: [co/baremetal, co/machine-config]
disturbs: [baremetal]
throughout:
  - object: co/baremetal
    never: {Progressing: {status: True, reason: {not: SyncingResources}}}
    while: {object: co/machine-config, is: {Progressing: True}}
steps:
  - step: Upgrade the cluster
    upgrade: true
