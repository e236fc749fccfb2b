<?xml version="1.0" encoding="UTF-8"?>
<testsuites>
  <testsuite name="operator-e2e.cases" tests="2" failures="0" errors="0" skipped="0" time="1.743">
    <properties>
      <property name="lab" value="sandbox"/>
      <property name="release" value="4.22.0"/>
      <property name="stand-ins" value="This run used stand-in operators: it says nothing about OpenShift."/>
    </properties>
    <testcase name="metal3-image-customization-comes-back" classname="operator-e2e.cases" time="0.866">
      <system-out>The baremetal operator brings back a deleted operand
This run used stand-in operators: it says nothing about OpenShift.
Delete the operand
  passed: deployment/metal3-image-customization -n openshift-machine-api becomes recreated within 6s -&gt; it did, after 16ms
  passed: co/baremetal is never {Degraded: True} -&gt; it held
it has the same selector
  passed: it has the same selector -&gt; it was
Give the lab back
  passed: co/baremetal is healthy -&gt; it was
  passed: deployment/metal3-image-customization -n openshift-machine-api is {.status.readyReplicas: {at-least: 1}} -&gt; it was</system-out>
    </testcase>
    <testcase name="metal3-comes-back" classname="operator-e2e.cases" time="0.877">
      <system-out>The baremetal operator brings back a deleted operand
This run used stand-in operators: it says nothing about OpenShift.
Delete the operand
  passed: deployment/metal3 -n openshift-machine-api becomes recreated within 6s -&gt; it did, after 15ms
  passed: co/baremetal is never {Degraded: True} -&gt; it held
it has the same selector
  passed: it has the same selector -&gt; it was
Give the lab back
  passed: co/baremetal is healthy -&gt; it was
  passed: deployment/metal3 -n openshift-machine-api is {.status.readyReplicas: {at-least: 1}} -&gt; it was</system-out>
    </testcase>
  </testsuite>
</testsuites>
