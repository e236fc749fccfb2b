id: image-registry-removed
title: A Removed image registry is available and reports its version
description: >-
  Bug 1753778. Removed is the default on bare metal. The case does not set it, because that can delete the
  registry's storage.
bugs: [https://github.com/openshift/cluster-image-registry-operator/pull/387]
tags: [image-registry]
requires:
  version: ">=4.3"
  state:
    - object: configs.imageregistry/cluster
      is: {.spec.managementState: Removed}
steps:
  - step: Read the operator and its operand
    expect:
      - object: co/image-registry
        is:
          Available: True
          .status.versions[?(@.name=="operator")].version: {matches: "."}
      - object: configs.imageregistry/cluster
        is: {Available: {status: True, reason: Removed}}
      - object: deployment/image-registry -n openshift-image-registry
        is: absent
        never-existed: true
