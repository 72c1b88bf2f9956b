# Add this to compose.yaml to let other machines in. It has no TLS, so put a proxy in front, or trust the network.
services:
  s3:
    ports: !override ["8333:8333"]

  mlflow:
    command: mlflow server --host 0.0.0.0 --port 5000 --workers 1 --app-name basic-auth
    environment:
      MLFLOW_AUTH_ADMIN_USERNAME: ${LOGIN_USER:?set it to a name}
      MLFLOW_AUTH_ADMIN_PASSWORD: ${LOGIN_PASSWORD:?set it to 12 characters or more}
      MLFLOW_FLASK_SERVER_SECRET_KEY: ${SESSION_KEY:?set it to a random word}
      MLFLOW_SERVER_ALLOWED_HOSTS: mlflow:5000,127.0.0.1:5000,${PUBLIC_HOST:?set it to this machine's name}:5000
      MLFLOW_SERVER_CORS_ALLOWED_ORIGINS: http://${PUBLIC_HOST:?}:5000
    ports: !override ["5000:5000"]

  prefect:
    environment:
      PREFECT_SERVER_API_AUTH_STRING: ${LOGIN_USER:?}:${LOGIN_PASSWORD:?}
      PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS: http://${PUBLIC_HOST:?}:4200
    ports: !override ["4200:4200"]

  runner:
    environment:
      PREFECT_API_AUTH_STRING: ${LOGIN_USER:?}:${LOGIN_PASSWORD:?}
      MLFLOW_TRACKING_USERNAME: ${LOGIN_USER:?}
      MLFLOW_TRACKING_PASSWORD: ${LOGIN_PASSWORD:?}
