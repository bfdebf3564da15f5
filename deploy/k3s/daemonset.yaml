# An agent on each node that is labelled as a gateway. docs/install.md describes it.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: fogward
spec:
  selector:
    matchLabels: { app.kubernetes.io/name: fogward }
  template:
    metadata:
      labels: { app.kubernetes.io/name: fogward }
      annotations: { kubectl.kubernetes.io/default-container: agent }
    spec:
      nodeSelector: { fogward/gateway: "true" }
      # A gateway whose pod is evicted, preempted or kept off by a taint is unguarded.
      priorityClassName: system-node-critical
      tolerations: [{ operator: Exists }]
      hostNetwork: true
      dnsPolicy: Default
      automountServiceAccountToken: false
      enableServiceLinks: false # they would add FOGWARD_* variables that are no settings
      containers:
        - name: agent
          image: fogward
          imagePullPolicy: IfNotPresent
          args: [agent, --config, /etc/fogward/fogward.toml]
          securityContext:
            # Kubernetes gives no ambient capabilities, so only root can use this one.
            runAsUser: 0
            runAsGroup: 0
            capabilities: { drop: [ALL], add: [NET_ADMIN] }
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            seccompProfile: { type: RuntimeDefault }
          resources:
            requests: { cpu: 50m, memory: 150Mi }
            limits: { memory: 400Mi }
          startupProbe:
            httpGet: { host: 127.0.0.1, port: 9470, path: /healthz }
            timeoutSeconds: 5
            failureThreshold: 30
          livenessProbe:
            httpGet: { host: 127.0.0.1, port: 9470, path: /healthz }
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: { host: 127.0.0.1, port: 9470, path: /readyz }
            timeoutSeconds: 5
          volumeMounts:
            - { name: settings, mountPath: /etc/fogward, readOnly: true }
            - { name: state, mountPath: /var/lib/fogward }
            - { name: host-files, mountPath: /run/fogward-host, readOnly: true }
            # Where the host's resolver is on loopback, k3s would give the pod 8.8.8.8 instead.
            - { name: resolver, mountPath: /etc/resolv.conf, readOnly: true }
        # Copies the files that name the host's DNS, DHCP and NTP servers, so that the agent
        # protects them.
        - name: host-files
          image: fogward
          imagePullPolicy: IfNotPresent
          command: [python3, /opt/deploy/copy_host_files.py, /host, /run/fogward-host]
          securityContext:
            runAsUser: 0 # only root may read some leases
            runAsGroup: 0
            capabilities: { drop: [ALL] }
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            seccompProfile: { type: RuntimeDefault }
          resources:
            requests: { cpu: 5m, memory: 30Mi }
            limits: { memory: 100Mi }
          volumeMounts:
            - { name: host, mountPath: /host, readOnly: true, mountPropagation: HostToContainer }
            - { name: host-files, mountPath: /run/fogward-host }
      volumes:
        # Not a Secret, which would hand every node the keys of all.
        - name: settings
          hostPath: { path: /etc/fogward, type: Directory }
        - name: state
          hostPath: { path: /var/lib/fogward, type: DirectoryOrCreate }
        - name: resolver
          hostPath: { path: /etc/resolv.conf, type: File }
        - name: host
          hostPath: { path: /, type: Directory }
        - name: host-files
          emptyDir: { medium: Memory }
