id: dns-not-degraded-by-lost-node
title: The dns operator is not degraded by one node that is not ready
description: >-
  Bug 1939723. A node-resolver pod on such a node degraded it. The report adds and removes a machine; stopping a
  kubelet leaves a node not ready in the same way, and can be undone.
bugs: [https://github.com/openshift/cluster-dns-operator/pull/273]
tags: [dns, reboot]
needs: [reboot]
requires:
  version: ">=4.8"
  exists:
    - co/dns
    - &workers nodes -l node-role.kubernetes.io/worker,!node-role.kubernetes.io/master
disturbs: [dns]
throughout:
  - object: co/dns
    never: {Degraded: True}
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
        for: 2m
        within: 5m
recovered:
  - object: node/${worker}
    is: {Ready: True}
