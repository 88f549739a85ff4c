"""What the host and the kernels agree on: arguments, tables and switches.

`tasks`, `loads` and `results` serve many families, and each other module serves one. `interfaces`
says which records each kernel has. Import from those modules, since a fingerprint follows no
import through this one.
"""
