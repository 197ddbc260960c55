"""The technician's tools: doctor, traces and the support bundle."""
