"""Students, exports, the server and Ray."""
