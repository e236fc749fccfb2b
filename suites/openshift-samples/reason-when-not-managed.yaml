id: samples-reason-when-not-managed
title: openshift-samples gives a reason while it is ${state}
description: Bug 1746342. Removed deletes the samples, and the undo has the operator install them again.
bugs: [https://github.com/openshift/cluster-samples-operator/pull/179]
tags: [openshift-samples]
for-each:
  - {state: Unmanaged}
  - {state: Removed}
requires:
  version: ">=4.2"
  state:
    - object: configs.samples/cluster
      is: {.spec.managementState: Managed}
disturbs: [openshift-samples]
# The operator would not bring back the tags that a site has added to a managed stream.
preserve: imagestreams.image.openshift.io -n openshift
steps:
  - step: Set the operator to ${state}
    patch:
      object: configs.samples/cluster
      merge: {spec: {managementState: "${state}"}}
    expect:
      - object: co/openshift-samples
        becomes:
          Available: {status: True, reason: "Currently${state}"}
          Degraded: {status: False, reason: "Currently${state}"}
        within: 3m
# It is healthy in these states too, so health alone does not show that it has noticed the undo.
recovered:
  - object: co/openshift-samples
    is: {Available: {status: True, reason: {not: "Currently${state}"}}}
