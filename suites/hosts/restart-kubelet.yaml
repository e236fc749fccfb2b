id: restart-kubelet
title: Operators stay available while a worker's kubelet is stopped and started
tags: [hosts]
needs: [reboot]
requires:
  exists:
    - co
    - &workers nodes -l node-role.kubernetes.io/worker,!node-role.kubernetes.io/master
throughout:
  # An operand that ran only on this worker may be down until it has moved.
  - object: co
    stays: {Available: True}
    longest-spell: 7m
  - object: bmh -n openshift-machine-api
    when: {exists: bmh -n openshift-machine-api}
    stays: {.status.provisioning.state: {changed: false}}
steps:
  - step: Stop a worker's kubelet
    pick: {worker: *workers}
    run:
      on: node/${worker}
      command: sudo systemctl stop kubelet
      undo: sudo systemctl start kubelet
    expect:
      - object: node/${worker}
        becomes: {Ready: Unknown}
        within: 15m
  - step: Start it again
    restore: all
    expect:
      - object: node/${worker}
        becomes: {Ready: True}
        within: 5m
      - object: co
        settles: {Available: True, Degraded: False}
        for: 30s
        within: 15m
recovered:
  - object: node/${worker}
    is: {Ready: True}
