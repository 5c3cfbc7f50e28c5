# Made up for the demo.
apiVersion: v1
kind: List
items:
- apiVersion: apps/v1
  kind: Deployment
  metadata:
    name: frontend
    namespace: shop
    annotations: {deployment.kubernetes.io/revision: '3'}
  spec:
    replicas: 1
    selector:
      matchLabels: {app: frontend}
    template:
      metadata:
        labels: {app: frontend}
      spec:
        containers:
        - name: frontend
          image: registry.example.com/shop/frontend:v1.8
          ports:
          - {containerPort: 8080}
          env:
          - {name: CHECKOUT_ADDR, value: 'checkout:5050'}
- apiVersion: apps/v1
  kind: ReplicaSet
  metadata:
    name: frontend-6d5f8b7c9d
    namespace: shop
    creationTimestamp: '2026-04-20T08:00:00Z'
    annotations: {deployment.kubernetes.io/revision: '3'}
    ownerReferences:
    - {kind: Deployment, name: frontend, controller: true}
  spec:
    replicas: 1
    selector:
      matchLabels: {app: frontend}
    template:
      metadata:
        labels: {app: frontend}
      spec:
        containers:
        - name: frontend
          image: registry.example.com/shop/frontend:v1.8
          ports:
          - {containerPort: 8080}
          env:
          - {name: CHECKOUT_ADDR, value: 'checkout:5050'}
- apiVersion: v1
  kind: Service
  metadata: {name: frontend, namespace: shop}
  spec:
    selector: {app: frontend}
    ports:
    - {port: 8080}
- apiVersion: v1
  kind: Pod
  metadata:
    name: frontend-6d5f8b7c9d-k2x7q
    namespace: shop
    creationTimestamp: '2026-04-20T08:00:00Z'
    labels: {app: frontend}
    ownerReferences:
    - {kind: ReplicaSet, name: frontend-6d5f8b7c9d, controller: true}
  spec:
    nodeName: node-1
    containers:
    - name: frontend
      image: registry.example.com/shop/frontend:v1.8
      ports:
      - {containerPort: 8080}
      env:
      - {name: CHECKOUT_ADDR, value: 'checkout:5050'}
  status:
    phase: Running
    conditions:
    - {type: Ready, status: 'True'}
    containerStatuses:
    - name: frontend
      ready: true
      restartCount: 0
      state:
        running: {startedAt: '2026-04-20T08:00:00Z'}
- apiVersion: apps/v1
  kind: ReplicaSet
  metadata:
    name: checkout-5b7d9c6f48
    namespace: shop
    creationTimestamp: '2026-04-20T08:00:00Z'
    annotations: {deployment.kubernetes.io/revision: '7'}
    ownerReferences:
    - {kind: Deployment, name: checkout, controller: true}
  spec:
    replicas: 0
    selector:
      matchLabels: {app: checkout}
    template:
      metadata:
        labels: {app: checkout}
      spec:
        containers:
        - name: checkout
          image: registry.example.com/shop/checkout:v1.8
          ports:
          - {containerPort: 5050}
          livenessProbe:
            httpGet: {path: /healthz, port: 5050}
- apiVersion: apps/v1
  kind: Deployment
  metadata:
    name: checkout
    namespace: shop
    annotations: {deployment.kubernetes.io/revision: '8'}
  spec:
    replicas: 1
    selector:
      matchLabels: {app: checkout}
    template:
      metadata:
        labels: {app: checkout}
      spec:
        containers:
        - name: checkout
          image: registry.example.com/shop/checkout:v1.8
          ports:
          - {containerPort: 5050}
          livenessProbe:
            httpGet: {path: /healthz, port: 5051}
- apiVersion: apps/v1
  kind: ReplicaSet
  metadata:
    name: checkout-7c9b5f4d88
    namespace: shop
    creationTimestamp: '2026-04-26T10:10:00Z'
    annotations: {deployment.kubernetes.io/revision: '8'}
    ownerReferences:
    - {kind: Deployment, name: checkout, controller: true}
  spec:
    replicas: 1
    selector:
      matchLabels: {app: checkout}
    template:
      metadata:
        labels: {app: checkout}
      spec:
        containers:
        - name: checkout
          image: registry.example.com/shop/checkout:v1.8
          ports:
          - {containerPort: 5050}
          livenessProbe:
            httpGet: {path: /healthz, port: 5051}
- apiVersion: v1
  kind: Service
  metadata: {name: checkout, namespace: shop}
  spec:
    selector: {app: checkout}
    ports:
    - {port: 5050}
- apiVersion: v1
  kind: Pod
  metadata:
    name: checkout-7c9b5f4d88-q4zrt
    namespace: shop
    creationTimestamp: '2026-04-26T10:10:00Z'
    labels: {app: checkout}
    ownerReferences:
    - {kind: ReplicaSet, name: checkout-7c9b5f4d88, controller: true}
  spec:
    nodeName: node-1
    containers:
    - name: checkout
      image: registry.example.com/shop/checkout:v1.8
      ports:
      - {containerPort: 5050}
      livenessProbe:
        httpGet: {path: /healthz, port: 5051}
  status:
    phase: Running
    conditions:
    - {type: Ready, status: 'False'}
    containerStatuses:
    - name: checkout
      ready: false
      restartCount: 4
      state:
        waiting: {reason: CrashLoopBackOff}
      lastState:
        terminated: {exitCode: 143, reason: Error, finishedAt: '2026-04-26T10:15:10Z'}
- apiVersion: apps/v1
  kind: Deployment
  metadata:
    name: reports
    namespace: shop
    annotations: {deployment.kubernetes.io/revision: '1'}
  spec:
    replicas: 1
    selector:
      matchLabels: {app: reports}
    template:
      metadata:
        labels: {app: reports}
      spec:
        containers:
        - name: reports
          image: registry.example.com/shop/reports:v1.8
          ports:
          - {containerPort: 9000}
- apiVersion: apps/v1
  kind: ReplicaSet
  metadata:
    name: reports-84c7f9d6b5
    namespace: shop
    creationTimestamp: '2026-04-20T08:00:00Z'
    annotations: {deployment.kubernetes.io/revision: '1'}
    ownerReferences:
    - {kind: Deployment, name: reports, controller: true}
  spec:
    replicas: 1
    selector:
      matchLabels: {app: reports}
    template:
      metadata:
        labels: {app: reports}
      spec:
        containers:
        - name: reports
          image: registry.example.com/shop/reports:v1.8
          ports:
          - {containerPort: 9000}
- apiVersion: v1
  kind: Service
  metadata: {name: reports, namespace: shop}
  spec:
    selector: {app: reports}
    ports:
    - {port: 9000}
- apiVersion: v1
  kind: Pod
  metadata:
    name: reports-84c7f9d6b5-w8n2m
    namespace: shop
    creationTimestamp: '2026-04-20T08:00:00Z'
    labels: {app: reports}
    ownerReferences:
    - {kind: ReplicaSet, name: reports-84c7f9d6b5, controller: true}
  spec:
    nodeName: node-1
    containers:
    - name: reports
      image: registry.example.com/shop/reports:v1.8
      ports:
      - {containerPort: 9000}
  status:
    phase: Running
    conditions:
    - {type: Ready, status: 'False'}
    containerStatuses:
    - name: reports
      ready: false
      restartCount: 212
      state:
        waiting: {reason: CrashLoopBackOff}
      lastState:
        terminated: {exitCode: 1, reason: Error, finishedAt: '2026-04-26T10:15:10Z'}
- apiVersion: v1
  kind: Event
  metadata: {name: checkout.1, namespace: shop}
  type: Warning
  reason: Unhealthy
  count: 12
  firstTimestamp: '2026-04-26T10:10:30Z'
  lastTimestamp: '2026-04-26T10:15:05Z'
  involvedObject: {kind: Pod, name: checkout-7c9b5f4d88-q4zrt, namespace: shop}
  message: 'Liveness probe failed: Get "http://10.0.1.7:5051/healthz": dial tcp 10.0.1.7:5051: connect:
    connection refused'
