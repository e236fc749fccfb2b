id: baremetal-progresses-in-upgrade
title: The baremetal operator reports Progressing in an upgrade
description: OCPBUGS-66101. The spell can be as short as 14 ms.
bugs: [https://github.com/openshift/cluster-baremetal-operator/pull/629]
tags: [baremetal, upgrade]
requires:
  version: ">=4.23"
  exists: co/baremetal
disturbs: [baremetal]
steps:
  - step: Upgrade the cluster
    upgrade: true
    expect:
      - object: co/baremetal
        becomes: {Progressing: True}
        within: 1m
