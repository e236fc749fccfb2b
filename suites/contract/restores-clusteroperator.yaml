id: restores-clusteroperator
title: ${operator} restores its deleted ClusterOperator
description: The operator guide makes this each operator's duty, and openshift/origin tests it for all of them at once.
bugs: [https://github.com/openshift/origin/blob/320b79a7/test/extended/operators/recover.go]
tags: [contract]
# Without a Provisioning CR, baremetal never fills in its status again.
# cluster-autoscaler is degraded while machine-api is not available.
for-each:
  - {operator: baremetal, needs: provisioning, dependant: baremetal}
  - {operator: machine-api, needs: co/machine-api, dependant: cluster-autoscaler}
  - {operator: cluster-autoscaler, needs: co/cluster-autoscaler, dependant: cluster-autoscaler}
  - {operator: openshift-controller-manager, needs: openshiftcontrollermanager, dependant: openshift-controller-manager}
  - {operator: openshift-samples, needs: co/openshift-samples, dependant: openshift-samples}
requires:
  exists: ${needs}
disturbs: ["${operator}", "${dependant}"]
steps:
  - step: Delete the ClusterOperator
    delete: co/${operator}
    expect:
      - object: co/${operator}
        sequence: [absent, {Available: True, Degraded: False}]
        within: 12m
