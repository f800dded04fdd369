# Any busybox with httpd. With no registry in reach, import it first.
image: busybox:1.37
host: visits.example.com
port: 8080
maxReplicas: 3
