id: survives-restart
title: Restarting ${operator} leaves it available and not degraded
description: Every upgrade restarts every operator, and the ClusterOperator API forbids both states in a normal upgrade.
bugs: [https://github.com/openshift/api/blob/master/config/v1/types_cluster_operator.go]
tags: [contract]
# `unleased` has the releases on which the operator elects its leader through a ConfigMap; "<4.1" is none.
for-each:
  - operator: baremetal
    namespace: openshift-machine-api
    selector: k8s-app=cluster-baremetal-operator
    lease: cluster-baremetal-operator
    unleased: "<4.1"
  - operator: machine-api
    namespace: openshift-machine-api
    selector: k8s-app=machine-api-operator
    lease: machine-api-operator
    unleased: "<4.11"
  - operator: cluster-autoscaler
    namespace: openshift-machine-api
    selector: k8s-app=cluster-autoscaler-operator
    lease: cluster-autoscaler-operator-leader
    unleased: "<4.11"
  - operator: openshift-controller-manager
    namespace: openshift-controller-manager-operator
    selector: app=openshift-controller-manager-operator
    lease: openshift-controller-manager-operator-lock
    unleased: "<4.11"
  # It elects no leader, and so starts with its pod. So does baremetal before 4.15.
  - operator: openshift-samples
    namespace: openshift-cluster-samples-operator
    selector: name=cluster-samples-operator
    lease: none
    unleased: "<4.1"
requires:
  exists: co/${operator}
disturbs: ["${operator}"]
throughout:
  - object: co/${operator}
    stays: {Available: True, Degraded: False}
steps:
  - step: Delete the operator's pod
    delete: pods -n ${namespace} -l ${selector}
    expect:
      - object: pods -n ${namespace} -l ${selector}
        becomes: recreated
        within: 10m
      # A new pod can wait three minutes for its Lease, and does nothing until then.
      - object: lease/${lease} -n ${namespace}
        when:
          exists: lease/${lease} -n ${namespace}
        becomes: {.spec.leaseTransitions: {changed: true}}
        within: 10m
  - step: Give it time to lead, which no Lease shows
    when: {version: "${unleased}"}
    expect:
      - object: pods -n ${namespace} -l ${selector}
        settles: {Ready: True}
        for: 3m
        within: 10m
  - step: Watch it at work
    expect:
      - object: pods -n ${namespace} -l ${selector}
        settles: {Ready: True}
        for: 30s
        within: 10m
recovered:
  - object: pods -n ${namespace} -l ${selector}
    is: {Ready: True}
