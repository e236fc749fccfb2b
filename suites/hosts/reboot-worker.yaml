id: reboot-worker
title: Operators stay available while a worker is drained and rebooted
tags: [hosts]
requires:
  exists:
    - co
    - &workers nodes -l node-role.kubernetes.io/worker,!node-role.kubernetes.io/master
throughout:
  # An operand that ran only on this worker may be down until it has moved.
  - object: co
    stays: {Available: True}
    longest-spell: 2m
  - object: bmh -n openshift-machine-api
    when: {exists: bmh -n openshift-machine-api}
    stays: {.status.provisioning.state: {changed: false}}
steps:
  - step: Drain a worker
    pick: {worker: *workers}
    drain: node/${worker}
  - step: Reboot it
    reboot: node/${worker}
  - step: Uncordon it
    restore: all
    expect:
      - object: co
        settles: {Available: True, Degraded: False}
        for: 30s
        within: 15m
recovered:
  - object: node/${worker}
    is: {Ready: True}
