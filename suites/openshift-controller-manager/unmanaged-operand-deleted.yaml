id: unmanaged-operand-deleted
title: openshift-controller-manager does not claim to be available with no pods
description: >-
  Only 4.1 honours Unmanaged. Later releases ignore it, so they must report the outage and re-create the operand,
  which is a Deployment from 4.12.
importance: high
bugs: ["https://bugzilla.redhat.com/show_bug.cgi?id=1667376"]
tags: [founding, openshift-controller-manager]
requires:
  state:
    - object: openshiftcontrollermanager/cluster
      is: {.spec.managementState: Managed}
disturbs: [openshift-controller-manager]
steps:
  - step: Set the operator to Unmanaged
    patch:
      object: openshiftcontrollermanager/cluster
      merge: {spec: {managementState: Unmanaged}}
    expect:
      - object: co/openshift-controller-manager
        when: {version: "4.1"}
        becomes: {Available: {status: Unknown, reason: Unmanaged}}
        within: 2m
      # Any edit rolls the pods, and the status can lag it by 19 s.
      - object: co/openshift-controller-manager
        when: {version: ">=4.2"}
        settles: healthy
        for: 30s
        within: 10m

  - step: Delete the DaemonSet
    when: {version: "4.1"}
    delete: daemonset/controller-manager -n openshift-controller-manager
    expect:
      - object: daemonset/controller-manager -n openshift-controller-manager
        settles: absent
        for: 1m
        within: 1m
      - object: co/openshift-controller-manager
        stays: {Available: {status: Unknown, reason: Unmanaged}}
  - step: Set the operator to Managed again
    when: {version: "4.1"}
    restore: all
    expect:
      - object: daemonset/controller-manager -n openshift-controller-manager
        becomes: {.status.numberAvailable: {at-least: 1}}
        within: 10m

  - step: Delete the DaemonSet
    when: {version: ">=4.2, <4.12"}
    delete: daemonset/controller-manager -n openshift-controller-manager
    expect:
      - &reports-the-outage
        object: co/openshift-controller-manager
        becomes: {Available: False}
        within: 2m
      - object: daemonset/controller-manager -n openshift-controller-manager
        becomes: recreated
        within: 5m
  - step: Delete the Deployment
    when: {version: ">=4.12"}
    delete: deployment/controller-manager -n openshift-controller-manager
    expect:
      - *reports-the-outage
      - object: deployment/controller-manager -n openshift-controller-manager
        becomes: recreated
        within: 5m

  - step: Wait for the pods
    expect:
      - object: co/openshift-controller-manager
        settles: healthy
        for: 30s
        within: 10m
