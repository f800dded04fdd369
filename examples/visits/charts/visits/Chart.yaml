apiVersion: v2
name: visits
description: Counts visits on a local volume
version: 1.0.0
