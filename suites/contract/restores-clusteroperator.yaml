id: restores-clusteroperator
title: ${operator} restores its deleted ClusterOperator
description: >-
  The operator guide makes this each operator's duty, and openshift/origin tests it for all of them at once. It is
  skipped on releases whose operator does not watch its ClusterOperator, where it would leave ClusterVersion Failing.
  delete-samples-clusteroperator does the same for openshift-samples.
bugs: [https://github.com/openshift/origin/blob/320b79a7/test/extended/operators/recover.go]
tags: [contract]
for-each:
  # It did not watch the object before 4.14, nor in 4.18. Without a Provisioning CR it never fills it in.
  - {operator: baremetal, releases: ">=4.14, !=4.18", needs: provisioning, dependant: baremetal}
  # Before 4.14 it takes up to 20 minutes. cluster-autoscaler is degraded while machine-api is not available.
  - {operator: machine-api, releases: ">=4.14", needs: co/machine-api, dependant: cluster-autoscaler}
  # Before 4.14 it takes a restart.
  - {operator: cluster-autoscaler, releases: ">=4.14", needs: co/cluster-autoscaler, dependant: cluster-autoscaler}
  - operator: openshift-controller-manager
    releases: ">=4.1"
    needs: openshiftcontrollermanager
    dependant: openshift-controller-manager
requires:
  version: ${releases}
  exists: ${needs}
disturbs: ["${operator}", "${dependant}"]
steps:
  - step: Delete the ClusterOperator
    delete: co/${operator}
    expect:
      - object: co/${operator}
        sequence: [absent, {Available: True, Degraded: False}]
        within: 12m
