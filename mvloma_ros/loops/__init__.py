"""Loop closure and relocalisation: retrieval, verification and the pose graph."""
