id: cluster-version-at-rest
title: ClusterVersion is available, and neither failing nor progressing
description: >-
  openshift/origin checks this before a run. ClusterVersion has Failing, and no Degraded. It can stay
  Failing for some minutes after another case has upset an operator.
bugs: [https://github.com/openshift/origin/blob/0acff9ea/test/extended/operators/operators.go]
tags: [contract, cluster-version]
requires:
  exists: clusterversion/version
steps:
  - step: Read ClusterVersion
    expect:
      - object: clusterversion/version
        settles: {Available: True, Failing: False, Progressing: False}
        for: 30s
        within: 6m
      - object: co
        is: present
