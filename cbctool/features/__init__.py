"""Backbones, and feature maps from them or from artifacts."""
