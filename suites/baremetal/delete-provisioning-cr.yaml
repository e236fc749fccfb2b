id: delete-provisioning-cr
polarion: OCP-38155
title: The baremetal operator reports correctly without its Provisioning CR
description: >-
  Nothing re-creates this CR, and it holds the site's network settings, so the saved copy is put back.
  The Ironic password and certificate are new afterwards.
importance: high
bugs: ["https://bugzilla.redhat.com/show_bug.cgi?id=1991641"]
tags: [founding, baremetal]
requires:
  version: ">=4.8"
  exists: provisioning/provisioning-configuration
  state:
    - object: co/baremetal
      is: {Disabled: False}
disturbs: [baremetal]
steps:
  - step: Delete the Provisioning CR
    delete: provisioning/provisioning-configuration
    expect:
      # In 4.8 the CR owns the ClusterOperator, which goes with it and comes back unavailable.
      - object: co/baremetal
        when: {version: "4.8"}
        becomes: {Available: False}
        within: 2m
      - object: co/baremetal
        when: {version: "4.9"}
        becomes: {Available: {status: True, message: all Metal3 resources deleted}}
        within: 2m
      - object: co/baremetal
        when: {version: ">=4.10"}
        becomes:
          Available: {status: True, reason: WaitingForProvisioningCR, message: Waiting for Provisioning CR}
          Progressing: False
        within: 2m
      # From 4.10 a correct operator is unavailable or degraded for some 20 ms here.
      - object: co/baremetal
        when: {version: ">=4.9"}
        stays: {Available: True, Degraded: False}
        for: 1m
        tolerate: 2s
      - object: provisioning/provisioning-configuration
        becomes: absent
        within: 5m
      - object: deployments -n openshift-machine-api -l k8s-app=metal3
        becomes: absent
        within: 5m
  - step: Put it back
    restore: all
    expect:
      - object: co/baremetal
        becomes: {Available: {status: True, reason: DeployComplete}, Progressing: False}
        within: 15m
      # DeployComplete does not look at all of them.
      - object: deployments -n openshift-machine-api -l k8s-app=metal3
        becomes: {.status.readyReplicas: {at-least: 1}}
        within: 15m
recovered:
  - object: deployment/metal3 -n openshift-machine-api
    is: {.status.readyReplicas: {at-least: 1}}
