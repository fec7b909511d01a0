"""Poses, cameras and pose estimation."""
