id: etcd-not-degraded-on-reboot
title: etcd is not degraded by one control-plane node's reboot
description: >-
  Bug 1952268. The operator's grace was raised from two minutes to five, and is ten today. A host that takes
  longer to boot fails this case, which the report leaves as an open question. Before 4.21 (OCPBUGS-38659) the grace
  covered only three of the operator's controllers.
bugs: [https://github.com/openshift/cluster-etcd-operator/pull/579]
tags: [etcd, reboot]
opt-in: a control-plane host that does not come back leaves the lab one fault from losing its quorum
requires:
  version: ">=4.21"
  topology: HighlyAvailable
  exists: co/etcd
disturbs: [etcd]
throughout:
  - object: co/etcd
    stays: {Available: True, Degraded: False}
steps:
  - step: Reboot a control-plane node
    pick: {master: nodes -l node-role.kubernetes.io/master}
    reboot: node/${master}
    expect:
      - object: co/etcd
        settles: healthy
        for: 3m
        within: 15m
