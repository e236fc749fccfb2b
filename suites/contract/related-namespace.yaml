id: operators-list-their-namespace
title: The operators of a bare-metal cluster list a namespace in relatedObjects
description: Without one, must-gather misses an operator's pods and logs. openshift/origin exempts some others.
importance: low
bugs: [https://github.com/openshift/origin/blob/e28e9868/test/extended/operators/clusteroperators.go]
tags: [contract]
steps:
  - step: Read relatedObjects
    expect:
      - object: co/baremetal
        when: {exists: co/baremetal}
        is: &a-namespace
          .status.relatedObjects[?(@.resource=="namespaces")].name: {matches: "."}
      - {object: co/machine-api, when: {exists: co/machine-api}, is: *a-namespace}
      - {object: co/cluster-autoscaler, when: {exists: co/cluster-autoscaler}, is: *a-namespace}
      - {object: co/openshift-samples, when: {exists: co/openshift-samples}, is: *a-namespace}
      - {object: co/openshift-controller-manager, when: {exists: co/openshift-controller-manager}, is: *a-namespace}
