id: baremetal-lists-cluster-role
title: The baremetal operator lists its ClusterRole in relatedObjects
description: OCPBUGS-65472. `oc adm inspect` collects only what is listed.
importance: low
bugs: [https://github.com/openshift/cluster-baremetal-operator/pull/544]
tags: [baremetal]
requires:
  version: ">=4.22"
  exists: co/baremetal
steps:
  - step: Read relatedObjects
    expect:
      - object: co/baremetal
        is:
          .status.relatedObjects[?(@.name=="cluster-baremetal-operator")].resource: clusterroles
