id: network-quiet-on-reboot
title: The network operator does not report Progressing for a node's reboot
description: OCPBUGS-85677. Re-created pods were taken for a rollout.
bugs: [https://github.com/openshift/cluster-network-operator/pull/3018]
tags: [network, reboot]
opt-in: its fix is in no release, so it fails on a healthy lab
requires:
  exists:
    - co/network
    - &workers nodes -l node-role.kubernetes.io/worker,!node-role.kubernetes.io/master
disturbs: [network]
throughout:
  - object: co/network
    stays: {Progressing: False}
steps:
  - step: Reboot a worker
    pick: {worker: *workers}
    reboot: node/${worker}
    expect:
      - object: co/network
        settles: healthy
        for: 3m
        within: 10m
