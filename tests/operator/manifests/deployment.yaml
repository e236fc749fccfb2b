apiVersion: apps/v1
kind: Deployment
metadata: {name: widget-operator, namespace: widget-operator}
spec:
  selector:
    matchLabels: &labels {app: widget-operator}
  template:
    metadata: {labels: *labels}
    spec:
      serviceAccountName: widget-operator
      containers:
        - name: operator
          image: &image operator-e2e.invalid/widget-operator:test
          command: [/widget-operator]
          env:
            - {name: RELEASE_VERSION, value: 0.0.1-snapshot}
            - {name: OPERAND_IMAGE, value: *image}
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
          ports: [{name: webhook, containerPort: 9443}]
          readinessProbe: {tcpSocket: {port: webhook}, periodSeconds: 1}
          volumeMounts: [{name: tls, mountPath: /etc/widget/tls, readOnly: true}]
      volumes:
        - name: tls
          secret: {secretName: widget-operator-tls}
---
apiVersion: v1
kind: Service
metadata:
  name: widget-operator
  namespace: widget-operator
  annotations: {service.beta.openshift.io/serving-cert-secret-name: widget-operator-tls}
spec:
  selector: {app: widget-operator}
  ports: [{port: 443, targetPort: webhook}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: widget-operator
  annotations: {service.beta.openshift.io/inject-cabundle: "true"}
webhooks:
  - name: widgets.example.test
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig:
      service: {name: widget-operator, namespace: widget-operator}
    rules: [{apiGroups: [example.test], apiVersions: [v1], resources: [widgets], operations: [UPDATE]}]
