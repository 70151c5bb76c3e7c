"""A run and its folder: saved models, migrations, reports and studies."""
