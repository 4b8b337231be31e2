"""What `import opconform` offers. This file imports nothing, since pytest loads the plugin in every project."""
