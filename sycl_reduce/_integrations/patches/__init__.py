"""Sending the calls of an unchanged program through our kernels."""
