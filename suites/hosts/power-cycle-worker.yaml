id: power-cycle-worker
title: Operators stay available while a worker is power-cycled through its BMC
tags: [hosts]
requires:
  exists:
    - co
    - &workers nodes -l node-role.kubernetes.io/worker,!node-role.kubernetes.io/master
    - bmh -n openshift-machine-api
throughout:
  # An operand that ran only on this worker may be down until it has moved.
  - object: co
    stays: {Available: True}
    longest-spell: 7m
  - object: bmh -n openshift-machine-api
    when: {exists: bmh -n openshift-machine-api}
    stays: {.status.provisioning.state: {changed: false}}
steps:
  - step: Power-cycle a worker
    pick: {worker: *workers}
    reboot:
      object: node/${worker}
      via: bmc
    expect:
      - object: co
        settles: {Available: True, Degraded: False}
        for: 30s
        within: 15m
recovered:
  - object: node/${worker}
    is: {Ready: True}
